<algo name="multi-color, exported" proto="LL" nchannels="1" nchunksperloop="6" ngpus="3" coll="allgather" inplace="0">
  <gpu id="0" i_chunks="2" o_chunks="6" s_chunks="6">
    <tb id="0" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="1" deps="3" hasdep="1"/>
      <step s="2" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="2" deps="3" hasdep="1"/>
      <step s="3" type="cpy" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="4" type="cpy" srcbuf="s" srcoff="2" dstbuf="o" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="5" type="cpy" srcbuf="s" srcoff="4" dstbuf="o" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="1" send="1" recv="2" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="4" dstbuf="s" dstoff="4" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="4" dstbuf="s" dstoff="4" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="2" dstbuf="s" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="2" send="2" recv="1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="1" dstbuf="s" dstoff="1" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="3" dstbuf="s" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="3" dstbuf="s" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="5" dstbuf="s" dstoff="5" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
  </gpu>
  <gpu id="1" i_chunks="2" o_chunks="6" s_chunks="6">
    <tb id="0" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="s" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="1" deps="3" hasdep="1"/>
      <step s="2" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="2" deps="3" hasdep="1"/>
      <step s="3" type="cpy" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="4" type="cpy" srcbuf="s" srcoff="2" dstbuf="o" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="5" type="cpy" srcbuf="s" srcoff="4" dstbuf="o" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="1" send="2" recv="0" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="2" dstbuf="s" dstoff="2" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="4" dstbuf="s" dstoff="4" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="2" send="0" recv="2" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="3" dstbuf="s" dstoff="3" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="5" dstbuf="s" dstoff="5" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="5" dstbuf="s" dstoff="5" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="1" dstbuf="s" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
  </gpu>
  <gpu id="2" i_chunks="2" o_chunks="6" s_chunks="6">
    <tb id="0" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="s" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="1" deps="3" hasdep="1"/>
      <step s="2" type="nop" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="-1" cnt="0" depid="2" deps="3" hasdep="1"/>
      <step s="3" type="cpy" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="4" type="cpy" srcbuf="s" srcoff="2" dstbuf="o" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="5" type="cpy" srcbuf="s" srcoff="4" dstbuf="o" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="1" send="0" recv="1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="4" dstbuf="s" dstoff="4" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="2" dstbuf="s" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="2" dstbuf="s" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="2" send="1" recv="0" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="5" dstbuf="s" dstoff="5" cnt="1" depid="0" deps="0" hasdep="1"/>
      <step s="1" type="r" srcbuf="s" srcoff="1" dstbuf="s" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="2" type="s" srcbuf="s" srcoff="1" dstbuf="s" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="1"/>
      <step s="3" type="r" srcbuf="s" srcoff="3" dstbuf="s" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="1"/>
    </tb>
  </gpu>
</algo>
